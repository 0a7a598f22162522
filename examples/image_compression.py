"""A photograph in 2, 8 and 32 colours: each more bit a pixel lowers the distortion."""

from matplotlib import pyplot
from sklearn.datasets import load_sample_image

from jaxml import estimators, plot

photograph = load_sample_image("china.jpg")[::2, ::2]
pixels = photograph.reshape(-1, 3)

quantizers = [estimators.VectorQuantizer(k, random_state=0).fit(pixels) for k in (2, 8, 32)]
pictures = [one.decode(one.encode(pixels)).reshape(photograph.shape) for one in quantizers]
titles = [f"rate {one.rate_:g}, distortion {one.distortion_:.0f}" for one in quantizers]
plot.images([*pictures, photograph], [*titles, "the original, rate 24"], columns=2)
pyplot.show()
assert quantizers[0].distortion_ > quantizers[1].distortion_ > quantizers[2].distortion_

"""A solver is two methods. This one takes Barzilai and Borwein's steps, with a line search."""

import jax.numpy as jnp
from sklearn.datasets import load_digits

import jaxml
from jaxml import losses, models, penalties, solvers


class BarzilaiBorwein:
    def init(self, problem, params):
        point = problem.evaluate(params)
        return solvers.State(point, memory=1 / jnp.linalg.norm(point.grad))

    def step(self, problem, state):
        old, rate = state.point, state.memory
        found = solvers.line_search(problem, old, -rate * old.grad)
        move, change = found.point.params - old.params, found.point.grad - old.grad
        rate = jnp.where(move @ change > 0, move @ change / (change @ change), rate)
        return solvers.State(found.point, rate, found.passes)


X, y = load_digits(return_X_y=True)
J = jaxml.Objective(models.Linear(), losses.Logistic(), penalties.L2(10.0))
race = jaxml.compare(J, X / 16, y % 2, solvers=[BarzilaiBorwein(), solvers.GradientDescent()])
print(race)
assert race["BarzilaiBorwein"].fit.converged
assert race["BarzilaiBorwein"].fit.steps < race["GradientDescent"].fit.steps

"""Mixtures, fitted by one EM loop."""

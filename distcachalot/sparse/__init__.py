"""Sparse coding and dictionary learning on NumPy arrays.

Notation: m patches z of length p, k atoms that form the dictionary D (k, p), codes α (m, k), and
the ℓ1 penalty λ.
"""

"""Predict each feature's level and spread from a row's context, by an additive model (Hastie and Tibshirani 1986)."""

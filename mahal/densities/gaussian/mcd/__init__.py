"""Find the minimum covariance determinant: the subset of h rows that is packed most tightly."""

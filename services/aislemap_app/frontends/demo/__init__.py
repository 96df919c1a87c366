"""`aislemap demo`: a generated sample, and a tour of the pipeline on it."""

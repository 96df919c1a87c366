"""The default matcher: finds candidates, weighs evidence for each, and lets a tree's nodes inform each other."""

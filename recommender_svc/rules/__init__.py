"""Association rules: frequent itemsets from a packed Boolean matrix, and the rules that they give."""

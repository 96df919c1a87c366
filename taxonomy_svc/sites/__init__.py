"""Site categorisation: from a front page, or from a list, to a label of the standard tree."""

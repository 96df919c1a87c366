"""The next step: Markov transitions, similar sessions and subscribers, and a learned blend of them."""

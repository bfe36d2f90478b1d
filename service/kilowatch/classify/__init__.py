"""astrorapid's input and network, the paper's rule, and the ranker."""

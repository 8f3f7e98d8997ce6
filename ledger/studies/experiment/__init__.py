"""The declared experiment: items, crossed with conditions and models, asked several times."""

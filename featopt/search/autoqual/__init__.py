"""AutoQual: an agent that thinks of features, writes tools for them, and searches among them."""

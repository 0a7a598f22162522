"""Association rules: items from baskets or tables, frequent sets of them, and rules from those."""

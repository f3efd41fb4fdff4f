"""The papers' own ways of training. They need every flow in one place, so no site ever runs them."""

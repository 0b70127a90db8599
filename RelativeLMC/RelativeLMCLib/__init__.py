"""The logic of RelativeLMC: nodes in, nodes out. Only the `gui_` files need Qt."""

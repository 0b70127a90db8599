"""The logic of MultimodalAD: nodes in, nodes out. Only the `gui_` files need Qt."""

MODULE = "MultimodalAD"

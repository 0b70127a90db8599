"""The logic of CraneoClassify: nodes in, nodes out, no Qt but in the gui_ files."""

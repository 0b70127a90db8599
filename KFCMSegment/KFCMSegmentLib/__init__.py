"""The logic of KFCMSegment: nodes in, nodes out, no Qt."""

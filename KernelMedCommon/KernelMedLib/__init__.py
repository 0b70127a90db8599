"""What the Slicer modules share. Only the `gui` subpackage needs Qt."""

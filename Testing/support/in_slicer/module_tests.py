"""Arguments: a module's name, then the names of tests of its Test class, or none for all."""

import importlib
import sys
import unittest

name, *chosen = sys.argv[1:]
test_class = getattr(importlib.import_module(name), f"{name}Test")
names = chosen or unittest.defaultTestLoader.getTestCaseNames(test_class)
outcome = unittest.TextTestRunner(sys.__stdout__, verbosity=2).run(unittest.TestSuite(map(test_class, names)))
assert outcome.testsRun and outcome.wasSuccessful()

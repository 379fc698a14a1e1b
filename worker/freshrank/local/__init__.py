"""Private servers and a simulated shop, for the demo and the tests."""

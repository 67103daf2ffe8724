"""Real servers, and environments that misbehave, for the tests."""

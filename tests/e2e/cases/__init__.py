"""Small seeded models, each with what its plan must be and how close its outputs must come."""

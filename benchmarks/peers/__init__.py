"""What a careful engineer would write instead. A function yields (collection, documents) for its shape."""

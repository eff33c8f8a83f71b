"""From a history of gradient norms of any length to one figure."""

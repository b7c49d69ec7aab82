"""What every later release must still honour: stored models, and the public signatures."""

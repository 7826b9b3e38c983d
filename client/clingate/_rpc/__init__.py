"""From a state and its questions to the gate's reply, over gRPC."""

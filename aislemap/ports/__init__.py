"""What one service may ask of another. Each port is met by the embedded object and by the gRPC client alike."""

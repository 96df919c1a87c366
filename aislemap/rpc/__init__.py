"""What every gRPC server and client shares. Nothing outside servers and clients imports it."""

"""Services by name: Docker's DNS resolves each name to a forwarder, which leads to the router."""

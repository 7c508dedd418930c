"""What a service is made of: endpoints, its status, and jobs for idle agents."""

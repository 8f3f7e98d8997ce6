"""What leaves the lab: the registration document, and the replication package with any text withheld."""

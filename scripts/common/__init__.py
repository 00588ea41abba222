"""Code that several measurements compute with. A change here outdates them all."""

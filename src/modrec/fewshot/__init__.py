"""A last layer refitted from statistics of its inputs. Bundles copy this, so only NumPy is used."""

"""Stream, with its framing, its lingering close, its idle timeout and its passing of descriptors."""

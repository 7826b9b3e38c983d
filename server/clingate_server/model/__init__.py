"""From facts to estimates: the splitter, the encoder, the heads and their bundle."""

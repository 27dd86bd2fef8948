"""The encoder and the vision-language model: small protocols and their back ends."""

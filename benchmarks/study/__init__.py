"""The experiments of Busa-Fekete et al. 2023, appendices A.5 and A.6."""

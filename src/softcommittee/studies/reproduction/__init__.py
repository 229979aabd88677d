"""The experiments and claims of the papers by Xiong and Saad and by Ahr, Biehl and Urbanczik."""

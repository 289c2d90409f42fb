"""Edge-Markov graphs: simulate them and learn their dynamics."""

"""From records to scored models: the plan, the candidates and the choice."""

/* The solver's communication, behind layers of wrappers. */
enum pattern { HALO, PIPELINE, REDUCTION, FARM, TWO_ROLES };

void start_layers(int pattern);
/* Exchanges one value in the pattern, from `layers` calls further down. */
double exchange(int layers, double value);

/* Makes a program need libfpmpi.so.1, whatever --as-needed and --gc-sections
 * would decide: no linker discards .init_array. The function does nothing. */
void fpmpi_anchor(void);

__attribute__((used, section(".init_array"))) static void (*keep)(void) = fpmpi_anchor;

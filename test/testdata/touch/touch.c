#include <stdlib.h>

/* Touches as many MiB as its argument says, and exits at once. */
int main(int argc, char **argv) {
	size_t size = (size_t)atoi(argv[argc - 1]) << 20;
	volatile char *memory = malloc(size);
	for (size_t at = 0; at < size; at += 4096)
		memory[at] = 1;
	return 0;
}

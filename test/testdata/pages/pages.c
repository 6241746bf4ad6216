// Uses memory in a pattern that is easy to miscount. It holds 32 MiB at most.
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { held = 32 << 20, file_size = 64 << 20 };

static void *map_file(void) {
	void *at = mmap(0, file_size, PROT_READ, MAP_PRIVATE | MAP_POPULATE, open("large", O_RDONLY), 0);
	if (at == MAP_FAILED)
		_exit(1);
	return at;
}

static void fill_heap(void) {
	volatile char *heap = sbrk(held);
	for (int at = 0; at < held; at += 4096)
		heap[at] = 1;
}

int main(int argc, char **argv) {
	if (argc != 2)
		return 2;
	if (strcmp(argv[1], "replaced-file") == 0)
		return mmap(map_file(), file_size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED;
	if (strcmp(argv[1], "heap-after-file") == 0) {
		munmap(map_file(), file_size);
		if (fork() == 0) {
			fill_heap();
			sbrk(-held);
		}
		wait(0);
		return 0;
	}
	fill_heap();
	for (int round = 0; round < 8; round++) {
		for (int child = 0; child < 8; child++) {
			if (fork() == 0) {
				usleep(2000 * child);
				_exit(0);
			}
		}
		while (wait(0) > 0)
			continue;
	}
	return 0;
}

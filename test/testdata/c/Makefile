check: sum
	./sum

sum: main.o add.o
	$(CC) -o $@ $^

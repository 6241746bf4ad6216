import multiprocessing
import sys


def square(n):
    return n * n


if __name__ == "__main__":
    with multiprocessing.get_context(sys.argv[1]).Pool(3) as pool:
        print(sum(pool.map(square, range(10))))

/* Usage: echo_client PORT CONNECTIONS ROUNDS SIZE
 * Keeps one message in flight on each loopback connection. Prints the nanoseconds for one echo.
 * With no rounds, it holds the connections idle until its input ends. */
#include <arpa/inet.h>
#include <err.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

static int connect_to(int port)
{
    struct sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    int on = 1, fd = socket(AF_INET, SOCK_STREAM, 0);
    if (connect(fd, (struct sockaddr *)&address, sizeof address))
        err(1, "connect");
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    return fd;
}

int main(int count, char **arguments)
{
    if (count != 5)
        errx(2, "expected PORT CONNECTIONS ROUNDS SIZE");
    int connections = atoi(arguments[2]), rounds = atoi(arguments[3]), size = atoi(arguments[4]);
    int *fds = calloc(connections, sizeof *fds);
    char *message = calloc(size, 1);
    for (int n = 0; n < connections; n++)
        fds[n] = connect_to(atoi(arguments[1]));
    if (!rounds)
        return read(0, message, 1) < 0;

    double began = now();
    for (int round = 0; round <= rounds; round++) {
        for (int n = 0; n < connections; n++) {
            if (round > 0 && recv(fds[n], message, size, MSG_WAITALL) != size)
                errx(1, "the echo was cut short");
            if (round < rounds && send(fds[n], message, size, 0) != size)
                err(1, "send");
        }
    }
    printf("%f\n", (now() - began) / rounds / connections);
    return 0;
}

// Command netpeer is the Go program that the network tests run in a sandbox.
package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/crypto/ssh/agent"
	"golang.org/x/net/websocket"
)

func main() {
	verb := map[string]func(args []string) error{
		"get": get, "send": send, "drop": drop, "udp": udp, "hold": hold, "names": names,
		"knock": knock, "pour": pour, "greet": greet, "serve": serve, "chat": chat, "download": download, "short": short, "fetch": fetch, "keys": keys,
	}[os.Args[1]]
	if err := verb(os.Args[2:]); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

func number(text string) int {
	n, _ := strconv.Atoi(text)
	return n
}

// get URL prints the body.
func get(args []string) error {
	response, err := http.Get(args[0])
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, err = io.Copy(os.Stdout, response.Body)
	return err
}

// send ADDRESS sends standard input, closes its half, and prints what comes back.
func send(args []string) error {
	conn, err := net.Dial("tcp", args[0])
	if err != nil {
		return err
	}
	sent := make(chan error)
	go func() {
		_, err := io.Copy(conn, os.Stdin)
		sent <- errors.Join(err, conn.(*net.TCPConn).CloseWrite()) //nolint:forcetypeassert // "tcp" gives no other
	}()
	if _, err := io.Copy(os.Stdout, conn); err != nil {
		return err
	}
	return <-sent
}

// drop ADDRESS SIZE writes and exits, without waiting for anything.
func drop(args []string) error {
	conn, err := net.Dial("tcp", args[0])
	if err == nil {
		_, err = conn.Write(make([]byte, number(args[1])))
	}
	return err
}

// knock ADDRESS COUNT opens and closes that many connections, each once the server has greeted.
func knock(args []string) error {
	for i := range number(args[1]) {
		conn, err := net.Dial("tcp", args[0])
		if err == nil {
			_, err = conn.Read(make([]byte, 64))
			conn.Close()
		}
		if err != nil {
			return fmt.Errorf("connection %d: %w", i, err)
		}
	}
	return nil
}

// pour ADDRESS SIZE waits for a client that says something, writes to it and exits.
func pour(args []string) error {
	listener, err := net.Listen("tcp", args[0])
	for err == nil {
		var conn net.Conn
		if conn, err = listener.Accept(); err != nil {
			break
		}
		if n, _ := conn.Read(make([]byte, 64)); n > 0 {
			_, err = conn.Write(make([]byte, number(args[1])))
			break
		}
	}
	return err
}

// greet ADDRESS greets each client, and closes no connection.
func greet(args []string) error {
	listener, err := net.Listen("tcp", args[0])
	for held := []net.Conn(nil); err == nil; {
		var conn net.Conn
		if conn, err = listener.Accept(); err == nil {
			held = append(held, conn)
			fmt.Fprint(conn, len(held))
		}
	}
	return err
}

// udp ADDRESS sends a datagram.
func udp(args []string) error {
	conn, err := net.Dial("udp", args[0])
	if err == nil {
		_, err = conn.Write([]byte("secret"))
	}
	return err
}

// hold ADDRESS opens connections to a server that greets, until one fails. It
// prints how many it has, and keeps them until standard input ends.
func hold(args []string) error {
	var held []net.Conn
	for {
		conn, err := net.Dial("tcp", args[0])
		if err == nil {
			_, err = conn.Read(make([]byte, 1))
		}
		if err != nil {
			fmt.Println(len(held), err)
			_, err = io.Copy(io.Discard, os.Stdin)
			for _, conn := range held {
				conn.Close()
			}
			return err
		}
		held = append(held, conn)
	}
}

// names SUFFIX looks up names until one fails, and prints how many did not.
func names(args []string) error {
	for n := 0; ; n++ {
		if _, err := net.LookupHost("n" + strconv.Itoa(n) + args[0]); err != nil {
			return fmt.Errorf("%d %w", n, err)
		}
	}
}

// serve ADDRESS serves a page, and a WebSocket that echoes.
func serve(args []string) error {
	http.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "inside") })
	http.Handle("/echo", websocket.Handler(func(conn *websocket.Conn) { _, _ = io.Copy(conn, conn) }))
	return http.ListenAndServe(args[0], nil)
}

// chat URL says a line to a WebSocket, and prints the answer.
func chat(args []string) error {
	conn, err := websocket.Dial(args[0], "", "http://example.com")
	if err != nil {
		return err
	}
	fmt.Fprintln(conn, "over a socket")
	line, err := bufio.NewReader(conn).ReadString('\n')
	fmt.Print(line)
	return err
}

// download ADDRESS SIZE reads that many bytes, and prints the nanoseconds that it took.
func download(args []string) error {
	began := time.Now()
	conn, err := net.Dial("tcp", args[0])
	for left, buffer := number(args[1]), make([]byte, 128<<10); left > 0 && err == nil; {
		var n int
		n, err = conn.Read(buffer)
		left -= n
	}
	fmt.Println(time.Since(began).Nanoseconds())
	return err
}

// short HOST COUNT makes one HTTP request on each of that many connections, and prints the nanoseconds that it took.
func short(args []string) error {
	addrs, err := net.LookupHost(args[0])
	if err != nil {
		return err
	}
	began := time.Now()
	for range number(args[1]) {
		conn, err := net.Dial("tcp", addrs[0]+":80")
		if err != nil {
			return err
		}
		fmt.Fprintf(conn, "GET / HTTP/1.1\r\nHost: %s\r\nConnection: close\r\n\r\n", args[0])
		answer, err := io.ReadAll(conn)
		conn.Close()
		if err != nil || !strings.HasPrefix(string(answer), "HTTP/1.1 200") {
			return errors.Join(err, fmt.Errorf("got %q", answer))
		}
	}
	fmt.Println(time.Since(began).Nanoseconds())
	return nil
}

// fetch URL COUNT reads that many responses over one connection, and prints the nanoseconds that it took.
func fetch(args []string) error {
	var began time.Time
	buffer := make([]byte, 128<<10)
	for i := range number(args[1]) + 1 {
		request, _ := http.NewRequest(http.MethodGet, args[0], nil) //nolint:noctx // the sandbox has a timeout
		request.Header.Set("Authorization", "Bearer "+os.Getenv("TOKEN"))
		if i == 0 {
			request.Method = http.MethodHead // which makes the connection
		}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		_, err = io.CopyBuffer(struct{ io.Writer }{io.Discard}, response.Body, buffer)
		response.Body.Close()
		if err != nil || response.StatusCode != http.StatusOK {
			return errors.Join(err, errors.New(response.Status))
		}
		if i == 0 {
			began = time.Now()
		}
	}
	fmt.Println(time.Since(began).Nanoseconds())
	return nil
}

// keys prints how many keys the SSH agent has.
func keys([]string) error {
	conn, err := net.Dial("unix", os.Getenv("SSH_AUTH_SOCK"))
	if err != nil {
		return err
	}
	list, err := agent.NewClient(conn).List()
	fmt.Println(len(list))
	return err
}

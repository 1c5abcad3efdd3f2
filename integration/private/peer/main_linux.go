// Peer is the client and the server in the tests of a private network.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"time"
)

func main() {
	time.AfterFunc(2*time.Minute, func() { os.Exit(3) })
	if err := run(os.Args[1], os.Args[2], os.Args[len(os.Args)-1]); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

func run(verb, address, arg string) error {
	count, _ := strconv.Atoi(arg)
	switch verb {
	case "serve":
		return http.ListenAndServe(address, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, arg) }))
	case "get":
		response, err := http.Get("http://" + address)
		if err == nil {
			defer response.Body.Close()
			_, err = io.Copy(os.Stdout, response.Body)
		}
		return err
	case "resolve":
		addresses, err := net.DefaultResolver.LookupIP(context.Background(), "ip4", address)
		fmt.Println(addresses)
		return err
	case "tcp", "udp", "connect", "send", "notify":
		return talk(verb, address, arg, count)
	case "many":
		return many(address, count)
	}
	return errors.New("unknown verb")
}

func talk(verb, address, text string, count int) error {
	network := map[string]string{"udp": "udp", "notify": "unixgram"}[verb]
	if network == "" {
		network = "tcp"
	}
	conn, err := net.Dial(network, address)
	if err != nil {
		return err
	}
	defer conn.Close()
	switch verb {
	case "connect":
		return nil
	case "notify":
		_, err = io.WriteString(conn, text)
		return err
	case "send":
		for block := make([]byte, 1<<20); count > 0 && err == nil; count-- {
			_, err = conn.Write(block)
		}
		return err
	}
	answer, err := echo(conn, text)
	fmt.Print(answer)
	return err
}

func echo(conn net.Conn, text string) (string, error) {
	if _, err := io.WriteString(conn, text); err != nil {
		return "", err
	}
	answer := make([]byte, len(text))
	n, err := io.ReadFull(conn, answer)
	return string(answer[:n]), err
}

// many has count connections open at once, and then uses each.
func many(address string, count int) error {
	conns, failures := make([]net.Conn, count), make(chan error)
	for i := range conns {
		go func() {
			var err error
			conns[i], err = net.Dial("tcp", address)
			failures <- err
		}()
	}
	for range conns {
		if err := <-failures; err != nil {
			return err
		}
	}
	for i, conn := range conns {
		if answer, err := echo(conn, strconv.Itoa(i)); answer != strconv.Itoa(i) {
			return fmt.Errorf("connection %d got %q: %w", i, answer, err)
		}
	}
	fmt.Println(count)
	return nil
}

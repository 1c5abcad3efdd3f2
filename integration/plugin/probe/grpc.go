package probe

import (
	"context"
	"fmt"
	"strconv"

	"github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// Every message is one string of bytes, so the service needs no generated code.
type message = wrapperspb.BytesValue

const service = "probe.Probe"

type grpcPlugin struct {
	plugin.NetRPCUnsupportedPlugin
	handle Handler
}

func (p *grpcPlugin) GRPCServer(broker *plugin.GRPCBroker, server *grpc.Server) error {
	callBack := func(ctx context.Context, request string) (string, error) {
		id, err := strconv.ParseUint(request, 10, 32)
		if err != nil {
			return "", err
		}
		conn, err := broker.Dial(uint32(id))
		if err != nil {
			return "", err
		}
		defer conn.Close()
		return invoke(ctx, conn, "Greet", "")
	}
	server.RegisterService(&grpc.ServiceDesc{
		ServiceName: service,
		Methods:     []grpc.MethodDesc{unary("Do", p.handle), unary("CallBack", callBack)},
		Streams:     []grpc.StreamDesc{{StreamName: "Stream", ServerStreams: true, Handler: p.stream}},
	}, nil)
	return nil
}

// stream sends one message before it takes up the request, and the answer after.
func (p *grpcPlugin) stream(_ any, stream grpc.ServerStream) error {
	var request message
	if err := stream.RecvMsg(&request); err != nil {
		return err
	}
	if err := stream.SendMsg(&message{}); err != nil {
		return err
	}
	answer, err := p.handle(stream.Context(), string(request.Value))
	if err != nil {
		return err
	}
	return stream.SendMsg(&message{Value: []byte(answer)})
}

func (*grpcPlugin) GRPCClient(_ context.Context, broker *plugin.GRPCBroker, conn *grpc.ClientConn) (any, error) {
	return &GRPCClient{broker, conn}, nil
}

// A GRPCClient is the [Client] of a plugin that speaks gRPC.
type GRPCClient struct {
	broker *plugin.GRPCBroker
	conn   *grpc.ClientConn
}

// Do is a unary call.
func (c *GRPCClient) Do(ctx context.Context, request string) (string, error) {
	return invoke(ctx, c.conn, "Do", request)
}

// Stream is Do as a streaming call.
func (c *GRPCClient) Stream(ctx context.Context, request string) (string, error) {
	stream, err := c.conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, "/"+service+"/Stream")
	if err != nil {
		return "", err
	}
	if err := stream.SendMsg(&message{Value: []byte(request)}); err != nil {
		return "", err
	}
	var answer message
	if err := stream.RecvMsg(&answer); err != nil {
		return "", err
	}
	err = stream.RecvMsg(&answer)
	return string(answer.Value), err
}

// CallBack listens in the host, on a socket of its own unless the broker is multiplexed.
func (c *GRPCClient) CallBack(ctx context.Context) (string, error) {
	id := c.broker.NextId()
	// A multiplexed broker refuses a knock that comes before its listener.
	listening := make(chan struct{})
	go c.broker.AcceptAndServe(id, func(options []grpc.ServerOption) *grpc.Server {
		close(listening)
		greet := func(context.Context, string) (string, error) { return Greeting, nil }
		server := grpc.NewServer(options...)
		server.RegisterService(&grpc.ServiceDesc{ServiceName: service, Methods: []grpc.MethodDesc{unary("Greet", greet)}}, nil)
		return server
	})
	select {
	case <-listening:
	case <-ctx.Done():
		return "", fmt.Errorf("wait for the broker to listen: %w", ctx.Err())
	}
	return invoke(ctx, c.conn, "CallBack", strconv.FormatUint(uint64(id), 10))
}

func unary(method string, handle Handler) grpc.MethodDesc {
	return grpc.MethodDesc{
		MethodName: method,
		Handler: func(_ any, ctx context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
			var request message
			if err := decode(&request); err != nil {
				return nil, err
			}
			answer, err := handle(ctx, string(request.Value))
			return &message{Value: []byte(answer)}, err
		},
	}
}

func invoke(ctx context.Context, conn *grpc.ClientConn, method, request string) (string, error) {
	var answer message
	err := conn.Invoke(ctx, "/"+service+"/"+method, &message{Value: []byte(request)}, &answer)
	return string(answer.Value), err
}

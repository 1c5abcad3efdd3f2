package probe

import (
	"context"
	"net/rpc"

	"github.com/hashicorp/go-plugin"
)

type rpcPlugin struct{ handle Handler }

func (p rpcPlugin) Server(broker *plugin.MuxBroker) (any, error) {
	return &rpcServer{broker, p.handle}, nil
}

func (rpcPlugin) Client(broker *plugin.MuxBroker, client *rpc.Client) (any, error) {
	return &rpcClient{broker, client}, nil
}

type rpcServer struct {
	broker *plugin.MuxBroker
	handle Handler
}

func (s *rpcServer) Do(request string, answer *string) (err error) {
	*answer, err = s.handle(context.Background(), request)
	return err
}

func (s *rpcServer) CallBack(id uint32, answer *string) error {
	conn, err := s.broker.Dial(id)
	if err != nil {
		return err
	}
	host := rpc.NewClient(conn)
	defer host.Close()
	return host.Call("Plugin.Do", "", answer)
}

type rpcClient struct {
	broker *plugin.MuxBroker
	client *rpc.Client
}

func (c *rpcClient) Do(_ context.Context, request string) (answer string, err error) {
	err = c.client.Call("Plugin.Do", request, &answer)
	return answer, err
}

func (c *rpcClient) CallBack(context.Context) (answer string, err error) {
	id := c.broker.NextId()
	go c.broker.AcceptAndServe(id, &rpcServer{handle: func(context.Context, string) (string, error) { return Greeting, nil }})
	err = c.client.Call("Plugin.CallBack", id, &answer)
	return answer, err
}

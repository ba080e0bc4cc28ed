package wire

// KeeperCommand has exactly one field set.
type KeeperCommand struct {
	Peers *Peers     `json:"peers,omitempty"`
	Usage *Sequenced `json:"usage,omitempty"`
}

type Peers struct {
	Sequence uint64     `json:"sequence"`
	Peers    List[Peer] `json:"peers"`
}

// GatewayCommand has exactly one field set.
type GatewayCommand struct {
	Attach *Attach        `json:"attach,omitempty"`
	Routes *GatewayRoutes `json:"routes,omitempty"`
	Ping   *Sequenced     `json:"ping,omitempty"`
	Drain  *Empty         `json:"drain,omitempty"`
}

type Attach struct {
	Sequence uint64 `json:"sequence"`
	Domain   string `json:"domain"`
	Peer     Peer   `json:"peer"`
}

type GatewayRoutes struct {
	Sequence     uint64        `json:"sequence"`
	Suffix       string        `json:"suffix"`
	DefaultRoute string        `json:"default_route"`
	Services     List[Service] `json:"services"`
}

// HostNotice is the answer of a keeper or a gateway. Only keepers send Usage.
type HostNotice struct {
	Applied *Sequenced `json:"applied"`
	Usage   *Usage     `json:"usage"`
}

// Answers tells whether this answers the command with that sequence number.
func (n HostNotice) Answers(sequence uint64) bool {
	return n.Applied != nil && n.Applied.Sequence == sequence || n.Usage != nil && n.Usage.Sequence == sequence
}

type Sequenced struct {
	Sequence uint64 `json:"sequence"`
}

type Usage struct {
	Sequence uint64 `json:"sequence"`
	Buffers  int    `json:"buffers"`
	Free     int    `json:"free"`
	Links    int    `json:"links"`
}

package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"sync"
	"syscall"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"sure/orchestrator/internal/admin"
	"sure/orchestrator/internal/libexec"
	"sure/orchestrator/internal/node"
	"sure/orchestrator/internal/qemu"
	"sure/orchestrator/internal/state"
	"sure/orchestrator/internal/tsc"
)

// nodeOptions are the flags of every command that runs a node.
type nodeOptions struct{ listen, admin, domain, accel, namespace string }

func (o *nodeOptions) register(command *cobra.Command, defaultAdmin string) {
	flags := command.Flags()
	flags.StringVar(&o.listen, "listen", "127.0.0.1:8080", "serve functions at this `ADDRESS`; port 0 takes a free one")
	flags.StringVar(&o.admin, "admin", defaultAdmin, "serve /metrics, /healthz and /readyz at this `ADDRESS`")
	flags.StringVar(&o.domain, "domain", "localhost", "a service answers at NAME.NAMESPACE.`DOMAIN`")
	flags.StringVar(&o.accel, "accel", string(qemu.Auto), "QEMU's accelerator: `auto|kvm|tcg`")
	flags.StringVarP(&o.namespace, "namespace", "n", "default", "the `NAMESPACE` of services that name none")
}

func (o *nodeOptions) check() error {
	o.domain = strings.TrimSuffix(strings.ToLower(o.domain), ".")
	if len(validation.IsDNS1123Subdomain(o.domain)) > 0 {
		return fmt.Errorf("--domain %q is no DNS name; give one like example.com, with no port", o.domain)
	}
	if err := checkName("namespace", o.namespace); err != nil {
		return err
	}
	return checkChoice("--accel", o.accel, string(qemu.Auto), string(qemu.KVM), string(qemu.TCG))
}

// plan is what a node is to serve.
type plan struct {
	folder state.Folder
	// The user's own state folder, which remembers whether KVM works. It is folder, unless that is temporary.
	home         state.Folder
	services     []node.Service
	defaultRoute string
	showLogs     bool
}

func say(message string) { fmt.Fprintln(os.Stderr, message) }

// serve runs a node until a signal stops it.
func serve(signals interrupts, options nodeOptions, plan plan) error {
	go tsc.Hz() // It takes a while, and the first instance needs it.
	claim, err := plan.folder.Claim()
	if err != nil {
		return err
	}
	defer claim.Release()
	ingress, err := listen("--listen", options.listen)
	if err != nil {
		return err
	}
	defer ingress.Close()
	adminListener, err := listen("--admin", options.admin)
	if err != nil {
		return err
	}
	defer adminListener.Close()
	config := node.Config{
		Listener:     ingress,
		Domain:       options.domain,
		DefaultRoute: plan.defaultRoute,
		LogFolder:    plan.folder.Logs(),
		Say:          say,
	}
	if err := findTools(signals.stop, &config, qemu.Accelerator(options.accel), plan); err != nil {
		return signals.explain(err)
	}
	n, err := node.Start(config, plan.services)
	if err != nil {
		return err
	}
	defer admin.ServePrivate(claim.Listener, n)()
	defer admin.ServePublic(adminListener, n)()
	say(fmt.Sprintf("listening on http://%s, admin on http://%s", ingress.Addr(), adminListener.Addr()))

	var followers sync.WaitGroup
	defer followers.Wait()
	if plan.showLogs {
		for _, s := range plan.services {
			followers.Go(func() { _ = n.Log(s.Namespace, s.Name).Copy(context.Background(), os.Stdout, true) })
		}
	}
	select {
	case <-n.Ready():
		announce(n, plan, ingress.Addr().(*net.TCPAddr))
		<-signals.stop.Done()
	case <-signals.stop.Done():
	}
	say("stopping once the calls in flight are answered; signal again not to wait")
	n.Stop(signals.hurry)
	return nil
}

func findTools(ctx context.Context, config *node.Config, wanted qemu.Accelerator, plan plan) (err error) {
	if config.Programs, err = libexec.Find(); err != nil {
		return err
	}
	if config.QEMU, err = qemu.Find(config.Programs.Runtime); err != nil {
		return err
	}
	if _, err = config.QEMU.Confine(ctx, config.Programs.Confine, string(plan.folder), string(plan.home)); err != nil {
		return err
	}
	var note string
	if config.Accelerator, note, err = config.QEMU.Choose(ctx, wanted, plan.home.AcceleratorMemo()); note != "" {
		say(note)
	}
	return err
}

func listen(flag, address string) (*net.TCPListener, error) {
	if address == "" { // Go would take it for every interface.
		return nil, fmt.Errorf("%s is empty; give HOST:PORT, such as 127.0.0.1:8080", flag)
	}
	var config net.ListenConfig
	// The gateway gets this socket, and expects plain TCP.
	config.SetMultipathTCP(false)
	listener, err := config.Listen(context.Background(), "tcp", address)
	switch {
	case err == nil:
		return listener.(*net.TCPListener), nil
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, fmt.Errorf("the address %s is in use; stop the program that has it, or choose another with %s",
			address, flag)
	case errors.Is(err, syscall.EACCES):
		return nil, fmt.Errorf("you may not listen on %s; choose a port above 1023 with %s", address, flag)
	}
	return nil, fmt.Errorf("cannot use %s %s (%w); give HOST:PORT of this machine, such as 127.0.0.1:8080",
		flag, address, errors.Unwrap(err))
}

// announce prints the line that scripts wait for, after the services' URLs.
func announce(n *node.Node, plan plan, ingress *net.TCPAddr) {
	var text strings.Builder
	for _, s := range plan.services {
		if url := n.URL(s); url != "" {
			fmt.Fprintf(&text, "%s/%s is at %s\n", s.Namespace, s.Name, url)
		}
	}
	address := ingress.String()
	if ingress.IP.Equal(net.IPv4(127, 0, 0, 1)) || ingress.IP.IsUnspecified() {
		address = fmt.Sprintf("localhost:%d", ingress.Port)
	}
	fmt.Fprintf(os.Stdout, "%sready at http://%s\n", &text, address)
}
